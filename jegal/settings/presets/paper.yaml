# The paper as written, on frozen RGB GestSync. It does not give β or the batch size.
preprocess:
  crops: true
  hands: false
model:
  backbone: models:/jegal-released@champion
  audio_norm: batch
  audio_bands: lowest
  sync_head: false
loss:
  pooling: literal
  symmetric: false
sync:
  input: rgb
  network: paper
  width: 512
  upper_head: false
  clip_frames: 100
  stride_frames: 25
  gap_frames: 25
  mirror: false
training:
  learning_rate: 5.0e-5
  warmup_steps: 0
