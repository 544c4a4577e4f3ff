# The settings in the manual of release 0.1, with the choices of those that have some.
# Never remove one.
sources:
  common_voice: [path]
  folder: [path, subfolders: [speaker, label]]
  kaldi: [path, audio_root, allow_commands]
  lhotse: [path, supervisions, audio_root, allow_commands]
  librispeech: [path]
  ljspeech: [path]
  manifest: [path, audio_root]
  parquet: [path, columns]
  table: [path, audio_root, columns, delimiter, quotes: [auto, csv, text], decimal: [auto, ","],
    encoding]
  vctk: [path, mic: [mic1, mic2]]
  webdataset: [path, audio]
steps:
  align: [model, hop_length, max_duration]
  attach: [field, column, pattern, file, check: [frames, durations, none], time_axis, hop_length,
    tolerance, dtype: [float32, int64], pad_value]
  fbank: [sample_rate, num_mel_bins, snip_edges, frame_length, frame_shift,
    window_type: [povey, hanning, hamming, blackman, rectangular], blackman_coeff,
    round_to_power_of_two, dither, remove_dc_offset, preemphasis_coefficient, low_freq, high_freq,
    vtln_warp, vtln_low, vtln_high, use_power, use_log_fbank, use_energy, raw_energy, energy_floor,
    htk_compat, subtract_mean, min_duration, channel: [-1, 0]]
  features: [kinds: [log_mel, energy, pitch, voiced_mask, p_voiced], n_fft, win_length, hop_length,
    window: [hann, hamming, blackman, bartlett, none], n_mels, fmin, fmax, pitch_fmin, pitch_fmax,
    pad_value]
  filter: [min_duration, max_duration, min_chars, max_chars, min_chars_per_second,
    max_chars_per_second, min_peak_db, keep_pattern, drop_pattern, where, ignore, ignore_ids]
  override: [path, quotes: [auto, csv, text], normalized]
  pad: [multiple]
  pitch_shift: [min_semitones, max_semitones]
  resample: [sample_rate, channel, max_duration]
  snac: [model, layout: [frames, separator, orpheus], drop_repeats,
    if_unavailable: [fail, untrained]]
  speaker_embedding: [model, window, step]
  speed: [factors]
  split: [detector: [energy, silero], min_duration, max_duration, min_pause, max_pause, margin,
    top_db, threshold, channel]
  ssl: [model, hop_length, max_duration, kind: [embedding, probs, log_probs, embedding_and_probs],
    layer, merge_repeats]
  text: [normalizer: [nemo], language, unicode: [NFC, NFD, NFKC, NFKD], case: [keep, lower, upper],
    quotes: [keep, straight], punctuation: [keep, remove], spaces: [keep, collapse],
    tokenizer: [chars, phonemes, sentencepiece, huggingface, none], vocabulary, model, vocab_size,
    algorithm: [unigram, bpe], stress, unknown: [keep, drop], espeak_version]
  transcribe: [model, language, overwrite]
  trim: [top_db, ref: [peak], frame_length, hop_length, margin]
validate:
  rnnt: [features, subsampling, vocabulary_size, max_read, max_utterances, ignore_fields, memory,
    logits_dtype: [float32, float16, bfloat16], probe, probe_steps, probe_hours, seed]
