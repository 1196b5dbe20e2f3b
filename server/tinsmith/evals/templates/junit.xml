<?xml version="1.0" encoding="utf-8"?>
<testsuites name="{{ report.workspace }}">
  {% for name, reason in report.why_broken.items() %}
  <testsuite name="{{ name }}" tests="1" failures="0" errors="1" skipped="0">
    <testcase classname="{{ report.workspace }}.{{ name }}" name="the check can be trusted">
      <error type="broken" message="{{ reason }}"/>
    </testcase>
  </testsuite>
  {% endfor %}
  {% for name, trials in report.trials | groupby("eval", case_sensitive=true) %}
  {% set failures = trials | selectattr("success", "false") | list | length %}
  {% set unscored = trials | selectattr("success", "none") | list %}
  {% set errors = unscored | selectattr("cause") | list | length %}
  <testsuite name="{{ name }}" tests="{{ trials | length }}" failures="{{ failures }}" errors="{{ errors }}" skipped="{{ unscored | length - errors }}" time="{{ '%.3f' % (trials | sum('seconds')) }}">
    {% for trial in trials %}
    <testcase classname="{{ report.workspace }}.{{ name }}" name="{{ trial.arm }}, seed {{ trial.seed }}" time="{{ '%.3f' % trial.seconds }}">
      {% if trial.cause %}
      {% set kind = "error" if trial.success is none else "failure" %}
      <{{ kind }} type="{{ trial.cause }}" message="{{ words.why(trial) }}">{{ trial.evidence }} See: tinsmith eval --explain {{ trial.run }}</{{ kind }}>
      {% elif trial.success is none %}
      <skipped message="Unchecked: there is no check.js."/>
      {% endif %}
    </testcase>
    {% endfor %}
  </testsuite>
  {% endfor %}
</testsuites>
