"""The items of the loader's `augment`: noise, reverberation, gain and SpecAugment."""
