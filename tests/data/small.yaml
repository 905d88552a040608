# The least that builds the tiny projects, so that engines import it quickly.
image: localhost:5000/absent:1
bootstrap: {suite: bookworm}
packages: [make, gcc, libc6-dev, ccache]
compilers: {gcc: "12.2"}
