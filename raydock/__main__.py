from raydock.cli.main import main

main()
