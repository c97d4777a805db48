from subtick.cli import main

main()
