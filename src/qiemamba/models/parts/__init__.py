"""The layers that the paper describes, which `qie` and `qie-paper` share."""
