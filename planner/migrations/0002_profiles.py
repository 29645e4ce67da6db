from django.db import migrations

# Only a temperature and top P, which every kind of route takes.
PROFILES = {"balanced": (0.8, 0.95), "precise": (0.3, 0.9), "creative": (1.0, 1.0), "greedy": (0.0, 1.0)}


def add_profiles(apps, schema_editor):  # type: ignore[no-untyped-def]
    for name, (temperature, top_p) in PROFILES.items():
        apps.get_model("planner", "Profile").objects.create(name=name, values={"temperature": temperature, "top_p": top_p})


class Migration(migrations.Migration):
    dependencies = [("planner", "0001_initial")]
    operations = [migrations.RunPython(add_profiles, migrations.RunPython.noop)]
