import sys

from beta_darts_jax.cli.main import main

sys.exit(main())
