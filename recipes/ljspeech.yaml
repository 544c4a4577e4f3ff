# LJ Speech with every field: LJSPEECH=/data/LJSpeech-1.1 speechbuild build recipes/ljspeech.yaml
name: ljspeech
output: ../build/ljspeech
cache: ../build/cache

sources:
  - ljspeech: {path: "${LJSPEECH}", name: lj, set: {speaker: linda}}

steps:
  - resample: {sample_rate: 22050}
  - trim: {top_db: 60}
  - filter: {min_duration: 0.5, max_duration: 20, only: {split: train}}
  - text: {tokenizer: chars}
  - features: {kinds: [log_mel, energy, pitch], n_fft: 1024, hop_length: 256, n_mels: 80}
  - snac: {model: hubertsiuzdak/snac_24khz}
  - fbank: {sample_rate: 16000, num_mel_bins: 80}

splits: {valid: 0.01, test: 0.01}
shards: {max_size: 500MB}

validate:
  - rnnt
