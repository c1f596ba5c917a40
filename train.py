"""python train.py dataset=compas lambda_nawb=0.5, which is the same as `fairtrain train ...`."""

import sys

from fairtrain.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
