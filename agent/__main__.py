"""`python -m agent` is the `isv-agent` command."""

from agent.cli import main

if __name__ == "__main__":
    main()
