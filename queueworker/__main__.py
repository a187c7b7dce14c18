from queueworker.cli import main

main()
