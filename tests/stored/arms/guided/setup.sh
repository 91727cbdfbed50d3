mkdir .guide
echo 'Be brief.' > .guide/style.md
cp -r /opt/rules/. .guide/
