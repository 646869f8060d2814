"""The ways to hand a built mail to a provider. They know no database."""
