from paracount.cli import main

main()
