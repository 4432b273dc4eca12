"""`engine-voip svc`: the Simple Voice Chat relay, with the bridge on standard input and output."""

import argparse
import gc


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", metavar="FILE", default="config/voicechat-server.json", help="written at need (%(default)s)")
    add("--metrics", metavar="HOST:PORT", default="off", help="serve /metrics and /health there")


def run(arguments: argparse.Namespace) -> int:
    # Loaded here, so that --help is quick.
    from engine_voip.compat.simple_voice_chat import SimpleVoiceChatRelay
    from engine_voip.compat.simple_voice_chat.bridge import make_bridge
    from engine_voip.relay.metrics import serve_metrics
    from engine_voip.relay.process import server_process, wait_for

    with (
        server_process() as stop,
        SimpleVoiceChatRelay(arguments.config) as relay,
        serve_metrics(arguments.metrics, relay.settings.port, relay.reading, lambda: relay.healthy),
    ):
        gc.freeze()
        make_bridge(relay).start(stop)
        wait_for(stop)
    return 0
