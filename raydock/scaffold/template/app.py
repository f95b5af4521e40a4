from raydock_stacks import build_app

build_app().synth()
