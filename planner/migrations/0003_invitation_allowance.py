import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('planner', '0002_profiles'),
    ]

    operations = [
        migrations.AddField(
            model_name='invitation',
            name='monthly_dollars',
            field=models.DecimalField(blank=True, decimal_places=2, max_digits=11, null=True, validators=[django.core.validators.MinValueValidator(0)], verbose_name='Dollars a month'),
        ),
        migrations.AddField(
            model_name='invitation',
            name='monthly_tokens',
            field=models.PositiveBigIntegerField(blank=True, null=True, verbose_name='Output tokens a month'),
        ),
    ]
