from dcamodel.cli.main import main

main()
