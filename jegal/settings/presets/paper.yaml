# The paper as written, on frozen RGB GestSync. It does not give β or the batch size.
preprocess:
  crops: true
  hands: false
model:
  backbone: models:/jegal-released@champion
  audio_norm: batch
  audio_bands: lowest
loss:
  pooling: literal
training:
  learning_rate: 5.0e-5
  warmup_steps: 0
