"""Scripts that PyInstaller runs as a frozen game starts; rthooks.dat lists them."""
