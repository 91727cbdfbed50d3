# supervisor.py, for a command that reaches no model. Perl starts in a tenth of Python's time.
#
# It speaks wire.py's frames, and loads no module: that would cost more than all the rest.
# The numbers of the system calls are those of x86-64 Linux.

sub RT_SIGPROCMASK () { 14 }
sub DUP2 ()           { 33 }
sub EXECVE ()         { 59 }
sub SETSID ()         { 112 }
sub PRCTL ()          { 157 }
sub SETRLIMIT ()      { 160 }
sub CLOCK_GETTIME ()  { 228 }
sub EXIT_GROUP ()     { 231 }
sub SIGNALFD4 ()      { 289 }

my ( $COMMAND, $SIGNAL, $STARTED, $EXITED, $DATA, $TAKEN, $END, $REFUSE ) = ( 1 .. 4, 6 .. 9 );
my ( $inbox, $backlog, $report, $signalled ) = ( "", "", "", 0 );
my ( $child, $started, $stdin, $stdin_ended, %outputs );

sub leave { syscall EXIT_GROUP, 0 + shift }

sub now {
    syscall CLOCK_GETTIME, 1, my $time = "\0" x 16;
    my ( $seconds, $nanoseconds ) = unpack "qq", $time;
    return $seconds + $nanoseconds / 1e9;
}

sub set_inspectable { syscall( PRCTL, 4, 0 + shift, 0, 0, 0 ) == 0 or die "prctl: $!\n" }

sub block_only { syscall RT_SIGPROCMASK, 2, my $mask = pack( "Q", shift ), 0, 8 }

# It may wait, and so needs no window: pinbench always reads a command's output.
sub frame {
    my $unsent = pack "C N N/a", @_[ 0, 1 ], $_[2] // "";
    substr( $unsent, 0, syswrite( STDOUT, $unsent ) || leave(0), "" ) while length $unsent;
}

sub become {
    my ( $cwd, $argv, $env, @streams ) = @_;
    syscall DUP2, fileno $streams[$_], 0 + $_ for 0 .. 2;
    syscall SETSID;
    umask 022;
    syscall SETRLIMIT, 4, my $no_core = pack "qq", 0, 0;
    block_only(0);
    set_inspectable(1);
    if ( open my $score, ">", "/proc/self/oom_score_adj" ) { syswrite $score, "1000" }
    my ( $code, $subject, $failure ) = ( 127, $argv->[0], "command not found" );
    if ( chdir $cwd ) {
        my ($path) = map { /^PATH=(.*)/s } @$env;
        my @pointers = map { pack "p*", @$_, undef } $argv, $env;
        for my $folder ( $subject =~ m{/} || $path eq "" ? "" : split /:/, $path, -1 ) {
            syscall EXECVE, my $program = $folder eq "" ? $subject : "$folder/$subject", @pointers;
            ( $code, $failure ) = ( 126, "$!" ) unless $! == 2 || $! == 20;    # ENOENT, ENOTDIR
        }
    }
    else { ( $code, $subject, $failure ) = ( 126, $cwd, "$!" ) }
    syswrite STDERR, "pinbench: " . substr( $subject, 0, 1000 ) . ": $failure\n";
    leave($code);
}

sub start {
    my ( $cwd, $count, @words ) = split /\0/, shift, -1;
    my @argv = splice @words, 0, $count;
    my ( @theirs, $until_exec );
    pipe( $theirs[0], $stdin ) && pipe( $until_exec, $theirs[3] ) or die "pipe: $!\n";
    pipe( $outputs{$_}, $theirs[$_] ) or die "pipe: $!\n" for 1, 2;
    $started = now();
    $child   = fork // die "fork: $!\n";
    become( $cwd, \@argv, \@words, @theirs ) unless $child;
    close $_ for @theirs;
    sysread $until_exec, my $nothing, 1;    # Until then it may have no process group to signal.
    fcntl $stdin, 4, 04000;                 # F_SETFL, O_NONBLOCK
    frame( $STARTED, 0 );
}

sub reap {
    while ( $child && ( my $pid = waitpid -1, 1 ) > 0 ) {    # WNOHANG
        next if $pid != $child;
        my $code = $? & 127 ? 128 + ( $? & 127 ) : $? >> 8;
        ( $child, $report ) = ( 0, sprintf "%d %d %f", $code, $signalled, now() - $started );
        1 while kill( KILL => -1 ) + ( wait > 0 );
    }
}

sub obey {
    sysread STDIN, $inbox, 2**18, length $inbox or leave(0);
    while ( length $inbox >= 9 ) {
        my ( $kind, $number, $size ) = unpack "C N N", $inbox;
        last if length $inbox < 9 + $size;
        my $payload = substr substr( $inbox, 0, 9 + $size, "" ), 9;
        if    ( $kind == $COMMAND )        { start($payload) }
        elsif ( $kind == $DATA && $stdin ) { $backlog .= $payload }
        elsif ( $kind == $END )            { $stdin_ended = 1 }
        elsif ( $kind == $SIGNAL )         { reap(); $child and $signalled = 1, kill $number, -$child }
    }
}

sub feed {
    my $written = syswrite $stdin, $backlog;
    if    ($written)   { substr $backlog, 0, $written, ""; frame( $TAKEN, 0, pack "N", $written ) }
    elsif ( $! != 11 ) { ( $stdin, $backlog ) = ( undef, "" ); frame( $REFUSE, 0 ) }    # EAGAIN
}

$$ == 1 or die "The supervisor runs only as the first process of a sandbox.\n";
set_inspectable(0);
$SIG{$_} = "DEFAULT" for grep { $SIG{$_} } keys %SIG;
block_only( 1 << 16 );    # SIGCHLD
my $descriptor = syscall SIGNALFD4, -1, my $mask = pack( "Q", 1 << 16 ), 8, 02000000;
open my $wakeups, "<&=", $descriptor or die "signalfd: $!\n";

while (1) {
    my ( $readable, $writable ) = ( "", "" );
    vec( $readable, fileno $_, 1 ) = 1 for \*STDIN, $wakeups, values %outputs;
    vec( $writable, fileno $stdin, 1 ) = 1 if length $backlog;
    next if select( $readable, $writable, undef, undef ) <= 0;
    feed() if length $backlog && vec $writable, fileno $stdin, 1;
    for my $number ( grep { vec $readable, fileno $outputs{$_}, 1 } sort keys %outputs ) {
        my $size = sysread $outputs{$number}, my $data, 2**16;
        $size ? frame( $DATA, $number, $data ) : delete $outputs{$number};
    }
    if ( vec $readable, $descriptor, 1 ) { sysread $wakeups, my $signals, 2**12; reap() }
    obey() if vec $readable, 0, 1;
    undef $stdin if $stdin_ended && !length $backlog;
    if ( $report && !%outputs ) { frame( $EXITED, 0, $report ); $report = "" }
}
