# The whole chain on twelve synthetic clips: `make demo`.
name: demo
output: ../build/demo
cache: ../build/cache

sources:
  - manifest: {path: demo/manifest.jsonl}

steps:
  - resample: {sample_rate: 22050}
  - trim: {top_db: 60}
  - filter: {min_duration: 0.5, max_duration: 20}
  - text: {tokenizer: chars}
  - features: {kinds: [log_mel, energy, pitch], n_fft: 1024, hop_length: 256, n_mels: 80}
  # So that the demo also runs offline. Leave `if_unavailable` out of a real recipe.
  - snac: {model: hubertsiuzdak/snac_24khz, if_unavailable: untrained}
  - fbank: {sample_rate: 16000, num_mel_bins: 80}

shards: {count: 2}

validate:
  - rnnt
