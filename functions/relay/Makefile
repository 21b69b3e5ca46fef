# sam build runs this from the root of the repository.
include Makefile

.PHONY: build-RelayFunction
build-RelayFunction:
	$(call build-function,relay)
