from speechbuild import Step, hookimpl
from speechbuild_curation.duplicates.step import Dedupe
from speechbuild_curation.select import Select
from speechbuild_curation.speakers.step import FindSpeakers


@hookimpl
def speechbuild_steps() -> list[type[Step]]:
    return [Dedupe, FindSpeakers, Select]
