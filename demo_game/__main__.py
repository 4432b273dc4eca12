from demo_game.main import main

raise SystemExit(main())
