from engine_voip.cli.main import main

raise SystemExit(main())
