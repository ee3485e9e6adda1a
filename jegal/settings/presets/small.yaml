# Keypoints, sized for two cores. The text encoder knows English only.
preprocess:
  asr: openai/whisper-base
model:
  width: 128
  heads: 4
  gesture_layers: 1
  text_encoder: sentence-transformers/all-MiniLM-L6-v2
  text_depth: 1
  text_layers: 0
  audio_channels: 32
sync:
  width: 64
training:
  epochs: 15
  batch_size: 32
  learning_rate: 1.0e-3
  weight_decay: 1.0e-2
