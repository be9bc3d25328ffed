"""`python -m msdu_edge` is the `msdu-edge` command."""

from msdu_edge.cli import main

if __name__ == "__main__":
    main(prog_name="msdu-edge")
