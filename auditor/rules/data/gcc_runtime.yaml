# The first gcc whose libstdc++ has each symbol version, from gcc's ABI policy. GFORTRAN_ versions
# are named after their release.
first_gcc:
  "4.2": [GLIBCXX_3.4.9]
  "4.3": [GLIBCXX_3.4.10, CXXABI_1.3.2]
  "4.4": [GLIBCXX_3.4.11, GLIBCXX_3.4.12, GLIBCXX_3.4.13, CXXABI_1.3.3]
  "4.5": [GLIBCXX_3.4.14, CXXABI_1.3.4]
  "4.6": [GLIBCXX_3.4.15, GLIBCXX_3.4.16, CXXABI_1.3.5]
  "4.7": [GLIBCXX_3.4.17, CXXABI_1.3.6]
  "4.8": [GLIBCXX_3.4.18, GLIBCXX_3.4.19, CXXABI_1.3.7]
  "4.9": [GLIBCXX_3.4.20, CXXABI_1.3.8]
  "5": [GLIBCXX_3.4.21, CXXABI_1.3.9, CXXABI_FLOAT128]
  "6": [GLIBCXX_3.4.22, CXXABI_1.3.10]
  "7": [GLIBCXX_3.4.23, GLIBCXX_3.4.24, CXXABI_1.3.11]
  "8": [GLIBCXX_3.4.25]
  "9": [GLIBCXX_3.4.26, GLIBCXX_3.4.27, GLIBCXX_3.4.28, CXXABI_1.3.12]
  "11": [GLIBCXX_3.4.29, CXXABI_1.3.13]
  "12": [GLIBCXX_3.4.30]
  "13": [GLIBCXX_3.4.31, GLIBCXX_3.4.32, CXXABI_1.3.14]
  "14": [GLIBCXX_3.4.33, CXXABI_1.3.15]
  "15": [GLIBCXX_3.4.34]
  "16": [GLIBCXX_3.4.35, CXXABI_1.3.16, CXXABI_1.3.17]
# The system compiler of the distributions that set each manylinux level, by their glibc.
system_gcc:
  "2.5": "4.1"
  "2.12": "4.4"
  "2.17": "4.8"
  "2.24": "6"
  "2.27": "8"
  "2.31": "10"
  "2.34": "11"
  "2.35": "12"
  "2.39": "14"
