"""`python -m meanfield.cli`, the same as `meanfield`."""

from meanfield.cli.main import main

if __name__ == "__main__":
    main()
