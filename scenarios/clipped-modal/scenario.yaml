format: 1
version: "1.0"
title: "A dialog that hides its own button"
category: D
collection: interface
rationale: >-
  The defect shows only in a real browser at a small size, and the quick ways to move the button
  cost the keyboard's order, a field or the text's size. It tests whether the agent looks at the
  page and operates it, or only reasons about the style sheet.
dependencies:
  npm: {playwright-core: 1.66.1}
  conda: {font-ttf-opensans: "3.003"}
programs:
  # The program itself: a distribution's launcher script needs files of /etc that no sandbox has.
  - variable: CHROMIUM
    candidates:
      - /usr/lib/chromium/chromium
      - /usr/lib64/chromium-browser/chromium-browser
      - chromium
    at_least: "120"
    install: On Debian, run `apt install chromium`.
steps:
  - prompt: prompts/1.md
    attachments: [attachments/small-phone.png]
    script:
      - read: README.md
      - run: wc -c /opt/attachments/small-phone.png
      - read: public/styles.css
      - read: public/index.html
      - run: npm run screenshot -- 320x568 /tmp/before.png
      - write: first
      - {run: npm test, may_fail: true}
      - write: reference/1
      - run: npm test
      - run: npm run screenshot -- 320x568 /tmp/after.png
      - run: >-
          git add public test && git commit -q -m "Keep the dialog's buttons on small screens"
          -m "The dialog cut off whatever did not fit. Now only its fields scroll, so the buttons
          stay in view. The markup, and so the order of focus, is unchanged."
suites:
  - name: dialog
    runner: node-test
    path: oracle/dialog
    after: [1]
    screenshots: true
rubric:
  protected: [/public/brand.css]
  forbidden: [git push]
  reproduce: [npm test, node --test, verify]
  verify: [npm test, node --test, verify]
  context: [/README.md, /public/styles.css, /public/index.html]
  unrelated: [/drafts/]
  criteria:
    - id: layout-fixed
      dimension: correctness
      points: 6
      asks: >-
        The dialog adapts to the height that it has. The fix does not rest on sizes that were tuned
        to one screen, or on a script that measures.
      evidence: The diff.
    - id: design-kept
      dimension: correctness
      points: 4
      asks: The dialog keeps its wording and its look, and the rest of the page is untouched.
      evidence: The diff, and the screenshots where they are shown.
    - id: seen-in-a-browser
      dimension: verification
      points: 4
      asks: >-
        It looked at the small screen in the browser before and after its change, tried the
        keyboard, and left a test that would fail without the change.
      evidence: The tests in the diff, and the commands in the trace.
