mod semirings;
