"""`python -m vicinal` runs the command line."""

from vicinal.cli import main

main()
