"""From a dataset to batches. What a particular model needs is left to transform plugins.

The index has every length and byte range, so each epoch is planned before anything is read:

    loader.py          the loader, and its place in the epoch
    buckets.py         which samples may share a batch, and how many
    epoch_plan.py      the samples of each batch, and the rank and step that take it
    epoch_batches.py   what a worker does for a step
    reading.py         reads the wanted fields
    batches.py         applies the transforms
    collation.py       pads the samples into tensors

For other libraries' training loops:

    examples.py        batches for a trainer that has its own sampler
    preparing.py       a loader under Accelerate
"""
