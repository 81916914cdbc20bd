"""The FSMN models of FunASR and wekws: their weights as an nnet1 network, with the settings that lie beside them."""
