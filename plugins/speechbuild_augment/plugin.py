from speechbuild import Transform, hookimpl
from speechbuild_augment.gain import Gain
from speechbuild_augment.noise import Noise
from speechbuild_augment.reverb import Reverb
from speechbuild_augment.spec_augment import SpecAugment


@hookimpl
def speechbuild_transforms() -> list[type[Transform]]:
    return [Gain, Noise, Reverb, SpecAugment]
