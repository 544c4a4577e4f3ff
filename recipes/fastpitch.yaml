# FastPitch, which learns its own alignment from a prior. Rows need text, and may have a speaker.
#   MANIFEST=/data/train.jsonl speechbuild build recipes/fastpitch.yaml
# Then, in Python:
#   data = speechbuild.open_dataset("build/fastpitch", split="train")
#   loader = data.loader(
#       max_duration=200,
#       fields=["text_tokens", "log_mel", "energy", "speaker_id"],
#       normalize_pitch="speaker",
#       align_prior="exact",
#   )
name: fastpitch
output: ../build/fastpitch
cache: ../build/cache

sources:
  - manifest: {path: "${MANIFEST}"}   # or any other source; `speechbuild init` finds yours

steps:
  - resample: {sample_rate: 22050}
  - trim: {top_db: 60}
  - filter: {min_duration: 0.5, max_duration: 20, only: {split: train}}
  # With `tokenizer: phonemes`, the loader's `phoneme_probability` mixes in letters.
  - text: {case: lower, quotes: straight, spaces: collapse}
  - features: {kinds: [log_mel, energy, pitch], n_fft: 1024, hop_length: 256, fmax: 8000}
  # For a model that is given its durations, add `align`.

splits: {valid: 0.01}
# Once a model is in training, freeze its pitch statistics: `extends: ../build/fastpitch`
