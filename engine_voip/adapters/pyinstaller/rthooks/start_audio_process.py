"""Runs before a frozen game's own script. The game starts a copy of itself as its audio process, which ends here."""

import sys

# This is client.process.FROZEN_FLAG. Importing it would load numpy into every start of the game.
if sys.argv[1:] == ["--engine-voip-audio"]:
    from engine_voip.client.worker import main

    main()
    sys.exit()
