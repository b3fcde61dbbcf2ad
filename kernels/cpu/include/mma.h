#error "tensor core (wmma) operations cannot run on the CPU back end"
