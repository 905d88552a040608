const char MPII_Version_string[] = "4.1.1";
