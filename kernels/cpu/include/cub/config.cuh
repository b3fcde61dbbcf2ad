#error "CUB is built on inline PTX, which cannot run on the CPU back end"
