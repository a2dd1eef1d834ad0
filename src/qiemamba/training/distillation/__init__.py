"""Knowledge distillation: `qie` learns the soft targets of an ensemble of classical models."""
