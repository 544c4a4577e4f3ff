# Long recordings without transcripts, to clean clips of one voice each, as an Orpheus dataset.
# It needs the extras `models`, `mos`, `speakers` and `vad`.
#   RECORDINGS=/data/podcasts speechbuild build recipes/recordings.yaml
# Then, in Python:
#   data = speechbuild.open_dataset("build/recordings", split="train")
#   loader = data.loader(max_duration=100, fields=[], orpheus=True)
name: recordings
output: ../build/recordings
cache: ../build/cache

sources:
  # With a folder for each voice, add `subfolders: speaker`. A new file costs only its own work.
  - folder: {path: "${RECORDINGS}"}

steps:
  - split: {by_speaker: true, detector: silero, min_duration: 2, max_duration: 20}
  - resample: {sample_rate: 24000}
  - quality
  - filter: {where: {clipped_share: {max: 0.005}}}
  - mos
  - filter: {where: {mos: {min: 2.8}}}
  - speaker_embedding
  - find_speakers
  - transcribe: {model: openai/whisper-large-v3-turbo, language: en}
  - filter: {where: {transcript_confidence: {min: 0.5}}}
  - text: {spaces: collapse, tokenizer: huggingface, model: canopylabs/orpheus-3b-0.1-pretrained}
  - snac: {model: hubertsiuzdak/snac_24khz, layout: orpheus}

splits: {valid: 0.01, by: recording}
# The audio ships too, so that report.html can play each clip beside Whisper's transcript.
