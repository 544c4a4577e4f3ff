from speechbuild import Statistic, Step, hookimpl
from speechbuild_models.align import Align
from speechbuild_models.alignments import Alignments
from speechbuild_models.check_text import CheckText
from speechbuild_models.segmenting.step import Segment
from speechbuild_models.speaker_embedding import SpeakerEmbedding
from speechbuild_models.splitting.step import Split
from speechbuild_models.ssl import Ssl
from speechbuild_models.text_checks import TextChecks
from speechbuild_models.transcribe import Transcribe


@hookimpl
def speechbuild_steps() -> list[type[Step]]:
    return [Segment, Split, Align, Ssl, SpeakerEmbedding, Transcribe, CheckText]


@hookimpl
def speechbuild_statistics() -> list[type[Statistic]]:
    return [Alignments, TextChecks]
