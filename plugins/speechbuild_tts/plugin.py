from speechbuild import Transform, hookimpl
from speechbuild_tts.align_prior import AlignPrior
from speechbuild_tts.phonemes import PhonemeMix
from speechbuild_tts.pitch import NormalizePitch
from speechbuild_tts.reference_audio import ReferenceAudio
from speechbuild_tts.speaker_embedding import SpeakerEmbedding


@hookimpl
def speechbuild_transforms() -> list[type[Transform]]:
    return [AlignPrior, NormalizePitch, PhonemeMix, ReferenceAudio, SpeakerEmbedding]
