from scotopic.daemon.cli.main import main

main()
