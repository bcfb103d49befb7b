from fedinspect.cli import main

main()
