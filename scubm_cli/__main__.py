from scubm_cli.main import main

main()
