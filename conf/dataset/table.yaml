# Your own file. Set dataset.path, dataset.target, dataset.desired and dataset.sensitive.
name: null
