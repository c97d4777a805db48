# The bridge against LeRobot's own robot class. LeRobot needs a newer Python than subtick and
# brings gigabytes of packages, so it gets an environment of its own.
LEROBOT_PYTHON ?= python3.12
LEROBOT_VERSION ?= 0.7.1
LEROBOT_EXTRAS ?= $(if $(filter 0.4.%,$(LEROBOT_VERSION)),feetech,feetech,core-scripts)
LEROBOT_VENV ?= .venv-lerobot

.PHONY: test-lerobot
test-lerobot: $(LEROBOT_VENV)/installed-$(LEROBOT_VERSION)
	$(LEROBOT_VENV)/bin/python -m pytest tests/lerobot/check_*.py

$(LEROBOT_VENV)/installed-$(LEROBOT_VERSION): pyproject.toml
	$(LEROBOT_PYTHON) -m venv $(LEROBOT_VENV)
	rm -f $(LEROBOT_VENV)/installed-*
	$(LEROBOT_VENV)/bin/pip install --quiet --no-compile --editable . \
		--editable plugin hypothesis pytest 'lerobot[$(LEROBOT_EXTRAS)]==$(LEROBOT_VERSION)'
	touch $@
