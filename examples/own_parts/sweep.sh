#!/bin/sh
# The same parts in a Hydra sweep: our network beside yours, each at two weights.
here=$(dirname "$0")
PYTHONPATH="$here${PYTHONPATH:+:$PYTHONPATH}" fairtrain train -m --config-dir "$here/conf" \
    dataset=compas network=mlp,residual cost=log 'searches=[nn,one_or_all]' \
    'lambda_nawb=[0.25,1]' callbacks=early_stopping logger=csv output_dir=study "$@"
