"""Times several builds of Tegula, Triton and the vendor's libraries on one GPU."""
