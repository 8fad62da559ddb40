"""SASRec and BERT4Rec: one transformer encoder, with a causal or a masked objective."""
